# weir as a sidecar, which the application reaches at 127.0.0.1:6390. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  # Each pod has filters of its own, so an item added in one reads as absent in
  # another. Run more only if no pod adds items, and each rebuilds from the same source.
  replicas: 1
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      terminationGracePeriodSeconds: 120
      # A Service named weir would otherwise set WEIR_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        # With restartPolicy, weir starts before the application and stops after it.
        - name: weir
          image: weir # built from the Dockerfile; name it as your cluster finds it
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          env:
            - {name: WEIR_BIND, value: 127.0.0.1}
            - {name: WEIR_METRICS_ADDR, value: ":9390"}
          ports:
            - {name: weir-metrics, containerPort: 9390}
          # The application waits for this, for up to 20 minutes of loading.
          startupProbe:
            httpGet: {path: /readyz, port: 9390}
            periodSeconds: 2
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: 9390}
          livenessProbe:
            httpGet: {path: /healthz, port: 9390}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi} # maxmemory follows this
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: weir-data, mountPath: /data}
      containers:
        - name: shop
          image: shop # your application
          env:
            - {name: WEIR_URL, value: "redis://127.0.0.1:6390"}
  volumeClaimTemplates:
    - metadata:
        name: weir-data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
