{{- if .Values.extender.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: loadline
  namespace: {{ include "loadline.namespace" . | quote }}
  labels: {{- include "loadline.labels" . | nindent 4 }}
spec:
  {{- with .Values.extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    app.kubernetes.io/name: loadline
  ports:
    - name: web
      port: 8888
      targetPort: web
{{- end }}
