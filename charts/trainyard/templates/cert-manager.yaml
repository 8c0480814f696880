{{- if .Values.certManager.enabled }}
{{- $namespace := quote .Release.Namespace }}
{{- $labels := include "trainyard.labels" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: trainyard-webhook, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  secretName: trainyard-webhook-tls
  dnsNames: [trainyard-webhook.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.certManager.issuerRef | default (dict "name" "trainyard-ca") | toJson }}

{{- /*
A renewed certificate reaches the pods up to a minute after its authority reaches the API server. So it is not
self-signed: an authority that keeps its key vouches for the old one and the new one alike.
*/}}
{{- if not .Values.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: trainyard-ca, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  ca: {secretName: trainyard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: trainyard-ca, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  secretName: trainyard-ca
  isCA: true
  commonName: trainyard-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: trainyard-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: trainyard-self-signed, namespace: {{ $namespace }}, labels: {{ $labels }}}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
