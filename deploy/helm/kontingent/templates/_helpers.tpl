{{- define "kontingent.labels" -}}
app.kubernetes.io/name: kontingent
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{/* What all pods share. It ends inside the one container, so that more of its fields can follow. */}}
{{- define "kontingent.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  seccompProfile: {type: RuntimeDefault}
volumes: {{ toJson .Values.volumes }}
containers:
  - name: kontingent
    image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts: {{ toJson .Values.volumeMounts }}
    envFrom:
      - secretRef:
          name: {{ required "existingSecret must name a Secret" .Values.existingSecret | quote }}
    env:
      {{- range $name, $value := merge (dict) .Values.env (dict "KONTINGENT_LOG_FORMAT" "json") }}
      - {name: {{ quote $name }}, value: {{ toString $value | quote }}}
      {{- end }}
      {{- with .Values.region }}
      - {name: KONTINGENT_REGION, value: {{ toString . | quote }}}
      {{- end }}
{{- end }}
