# Example alerts for a server with `metrics` set, scraped under the job name nfs-rdma-proxy.
groups:
  - name: nfs-rdma-proxy
    rules:
      - alert: NfsRdmaProxyDown
        expr: up{job="nfs-rdma-proxy"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: NfsRdmaProxyListenerDown
        expr: nfs_rdma_proxy_listener_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nobody can connect to {{ $labels.address }} over {{ $labels.transport }}"
          description: "`nfs-rdma-proxy stats` says why."

      - alert: NfsRdmaProxyExportStuck
        expr: nfs_rdma_proxy_export_stuck_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: "The export {{ $labels.export }} on {{ $labels.instance }} does not answer"
          description: "Thaw its file system, see to its disk or daemon, or remove it and reload."

      - alert: NfsRdmaProxyExportUnavailable
        expr: nfs_rdma_proxy_export_unavailable == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The export {{ $labels.export }} on {{ $labels.instance }} has no directory"
          description: "Its clients wait. `nfs-rdma-proxy stats` says why."

      - alert: NfsRdmaProxyUpstreamUnreachable
        expr: >
          rate(nfs_rdma_proxy_upstreams_connect_failures_total[1m]) > 0
          and rate(nfs_rdma_proxy_upstreams_replies_total[1m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its upstream {{ $labels.upstream }}, so its clients wait"

      - alert: NfsRdmaProxyCallsWaitForMemory
        expr: rate(nfs_rdma_proxy_memory_waits_total[5m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Calls on {{ $labels.instance }} wait for the pool; raise max_size"

      - alert: NfsRdmaProxyConnectionMemoryLow
        expr: nfs_rdma_proxy_memory_queue_bytes / nfs_rdma_proxy_memory_queue_budget_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse RDMA connections; raise max_size"

      - alert: NfsRdmaProxyRegistrationRefused
        expr: increase(nfs_rdma_proxy_pool_refused_registrations_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot lock memory; raise LimitMEMLOCK= or lower max_size"

      - alert: NfsRdmaProxyRegistrationChurn
        expr: rate(nfs_rdma_proxy_pool_deregistrations_total[10m]) > 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps releasing memory that it needs; raise max_unused"

      - alert: NfsRdmaProxySlowCalls
        expr: >
          histogram_quantile(0.99, sum by (instance, program, procedure, le)
            (rate(nfs_rdma_proxy_call_duration_seconds_bucket{program!~"nlm.*"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One {{ $labels.procedure }} call in a hundred takes over a second"

      - alert: NfsRdmaProxyLocksNotOffered
        expr: nfs_rdma_proxy_locks_offered == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses file locks; `nfs-rdma-proxy doctor` says why"

      - alert: NfsRdmaProxyNotRegistered
        expr: nfs_rdma_proxy_server_unregistered_programs > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "NFSv3 clients of {{ $labels.instance }} cannot find its locks, mounts or quotas"
          description: "`nfs-rdma-proxy stats` says why. Look for an NFSv3 mount on that machine."

      - alert: NfsRdmaProxyReloadFailed
        expr: increase(nfs_rdma_proxy_server_failed_reloads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its conf file, and may not start again with it"
