"""The smallest changes that would make a pod or a gang fit."""
