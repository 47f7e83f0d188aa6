{{- $repository := required "set image.repository: no image is published, so build one with `make image` and push it" .Values.image.repository -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tenure.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenure.labels" . | nindent 4 }}
  {{- if include "tenure.routes" . }}
  annotations:
    # Has `tenure doctor` prove it.
    tenure/routing: "true"
  {{- end }}
spec:
  {{- /* Shadows elect no leader, so a second would count everything again. */}}
  replicas: {{ if .Values.shadow }}{{ min 1 .Values.replicaCount }}{{ else }}{{ .Values.replicaCount }}{{ end }}
  strategy:
    # A pod with a bad configuration never gets ready, and so replaces none that works.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "tenure.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenure.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        # tenure reads its configuration once, so a change must roll the pods.
        checksum/config: {{ include "tenure.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ include "tenure.fullname" . }}
      {{- if or .Values.priorityClassName (not .Values.shadow) }}
      priorityClassName: {{ .Values.priorityClassName | default (include "tenure.clusterName" .) | quote }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tenure
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/tenure/config.yaml
            - --listen=:10251
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 10251}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # /healthz does not wait for the first sync, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/tenure, readOnly: true}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "tenure.fullname" . }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tenure.selectorLabels" $ | nindent 14 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
