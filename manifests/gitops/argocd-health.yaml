# kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
data:
  resource.customizations.health.pulsar-operator.dev_PulsarCluster: &health |
    local status, holds, message = obj.status or {}, {}, {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local paused = false
    for _, condition in ipairs(status.conditions or {}) do
      holds[condition.type], message[condition.type] = condition.status == "True", condition.message
      paused = paused or condition.reason == "Paused"
    end
    if paused then
      return {status = "Suspended", message = message.Reconciling}
    elseif holds.Stalled then
      return {status = "Degraded", message = message.Stalled}
    elseif holds.Reconciling then
      return {status = "Progressing", message = message.Reconciling}
    elseif not holds.Ready then
      return {status = "Degraded", message = message.Ready}
    end
    -- A lost copy or a dead letter is for an alert. No sync caused it, and none would cure it.
    return {status = "Healthy", message = holds.Degraded and message.Degraded or holds.DeadLetters and message.DeadLetters or ""}
  resource.customizations.health.pulsar-operator.dev_PulsarTenant: *health
  resource.customizations.health.pulsar-operator.dev_PulsarNamespace: *health
  resource.customizations.health.pulsar-operator.dev_PulsarTopic: *health
  resource.customizations.health.pulsar-operator.dev_PulsarUser: *health
