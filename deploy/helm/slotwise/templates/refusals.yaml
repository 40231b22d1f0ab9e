{{- /* Values that cannot work together. Each complaint maps to whether it applies. */}}
{{- $values := .Values }}
{{- $config := $values.config | default dict }}
{{- $mode := $values.mode }}
{{- $claim := $values.persistence.existingClaim }}
{{- $acl := ($values.auth.acl).existingSecret }}
{{- $outside := ($values.externalPrimary).host }}
{{- $restore := $values.restore | default dict }}
{{- $service := $values.service | default dict }}
{{- $type := $service.type | default "ClusterIP" }}
{{- $logs := has (toString $config.appendonly | lower) (list "true" "yes") }}
{{- $saves := or (not (hasKey $config "save")) $config.save }}
{{- $isNode := has (get $config "cluster-enabled" | toString | lower) (list "true" "yes") }}
{{- /* Kubernetes would refuse only the StatefulSet, after Helm has changed the Service and the configuration. */}}
{{- $installed := lookup "apps/v1" "StatefulSet" .Release.Namespace (print (include "slotwise.name" .) (ternary "-shard-0" "" (eq $mode "cluster"))) }}
{{- $installedSize := "" }}
{{- range dig "spec" "volumeClaimTemplates" list $installed }}
{{- $installedSize = include "slotwise.quantity" .spec.resources.requests.storage }}
{{- end }}
{{- $size := ternary (include "slotwise.quantity" $values.persistence.size) "" (and $values.persistence.enabled (not $claim)) }}
{{- $complaints := dict
  "persistence cannot change in an installed release, since Kubernetes fixes a StatefulSet's claims: see Changing a release in docs/kubernetes.md"
    (and $installed (ne $size $installedSize))
  "ports.metrics must differ from ports.server"
    (eq (int $values.ports.metrics) (int $values.ports.server))
  "config.cluster-enabled: yes would start a node without slots. Use mode: cluster, or for one server that cluster clients accept, cluster-enabled: emulated"
    (and $isNode (ne $mode "cluster"))
  "persistence.existingClaim is for mode: standalone, since each server needs a claim of its own. To bring data, use restore"
    (and $claim (ne $mode "standalone"))
  "persistence.existingClaim needs persistence.enabled"
    (and $claim (not $values.persistence.enabled))
  "auth.acl needs auth.enabled, or every client may do everything without logging in"
    (and $acl (not $values.auth.enabled))
  "auth.acl excludes config.user and config.aclfile: declare all users in the Secret"
    (and $acl (or $config.user $config.aclfile))
  "functions.libraries and functions.existingConfigMap exclude each other"
    (and ($values.functions).libraries ($values.functions).existingConfigMap)
  "externalPrimary is for mode: standalone, since Sentinel chooses its own primary. Move in first, and then change the mode"
    (and $outside (eq $mode "replicated"))
  "externalPrimary is for mode: standalone, since a cluster's node follows only other nodes. To bring data, use restore"
    (and $outside (eq $mode "cluster"))
  "externalPrimary needs persistence.enabled, and config.appendonly or config.save, since the cut-over restarts the pod"
    (and $outside (not (and $values.persistence.enabled (or $logs $saves))))
  "externalPrimary.tls needs tls.enabled, whose ca.crt vouches for that primary"
    (and $outside ($values.externalPrimary).tls (not $values.tls.enabled))
  "externalPrimary.username needs externalPrimary.existingSecret"
    (and $outside ($values.externalPrimary).username (not ($values.externalPrimary).existingSecret))
  "externalPrimary and restore exclude each other: a full sync replaces the restored data"
    (and $outside $restore.path)
  "restore.existingClaim needs restore.path"
    (and $restore.existingClaim (not $restore.path))
  "restore.path needs restore.existingClaim, unless it is an absolute path within extraVolumeMounts"
    (and $restore.path (not $restore.existingClaim) (not (and (isAbs $restore.path) $values.extraVolumeMounts)))
  "restore.path needs restore.existingClaim in mode: cluster, where a Job reads it"
    (and $restore.path (not $restore.existingClaim) (eq $mode "cluster"))
  "service.type and service.annotations need replication.primaryService.enabled, without which there is no such Service"
    (and (eq $mode "replicated") (not (include "slotwise.followsPrimary" .)) (or $service.annotations (ne $type "ClusterIP")))
  "service.loadBalancerClass and service.loadBalancerSourceRanges need service.type: LoadBalancer"
    (and (or $service.loadBalancerClass $service.loadBalancerSourceRanges) (ne $type "LoadBalancer"))
  "service.nodePort and service.externalTrafficPolicy need service.type: NodePort or LoadBalancer"
    (and (or $service.nodePort $service.externalTrafficPolicy) (eq $type "ClusterIP"))
}}
{{- range $complaint, $applies := $complaints }}
{{- if $applies }}
{{- fail $complaint }}
{{- end }}
{{- end }}
