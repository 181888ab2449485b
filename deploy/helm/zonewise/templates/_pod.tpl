{{/* Where a Deployment's pods go. Takes the values of the server or a fleet, and the selector. */}}
{{- define "zonewise.placement" -}}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    # Not DoNotSchedule: the pods of a lost zone have to start in the others.
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- .selector | nindent 8 }}
{{- range $key, $value := pick .values "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "zonewise.podSecurity" -}}
runAsNonRoot: true
{{- /* OpenShift gives each pod a user, and rejects one that names its own. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
runAsUser: 65532
runAsGroup: 65532
{{- end }}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "zonewise.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A fleet's resources as JSON. With no memory limit it gets 1Gi, or twice its request if more. */}}
{{- define "zonewise.fleetResources" -}}
{{- $request := dig "requests" "memory" 0 . | toString -}}
{{- $number := regexFind "^[0-9.]+([eE][+]?[0-9]+)?" $request -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $mib := divf (mulf $number (get $units (trimPrefix $number $request) | default 1)) 1048576 | int -}}
{{- merge (deepCopy .) (dict "limits" (dict "memory" (printf "%dMi" (max 1024 (mul 2 $mib))))) | toJson -}}
{{- end }}
