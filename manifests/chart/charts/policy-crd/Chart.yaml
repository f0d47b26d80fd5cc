apiVersion: v2
name: policy-crd
description: Has Helm create the CRD first, when a first install brings a policy too.
version: 0.1.0
