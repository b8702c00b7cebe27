# A group of three voters, and an application with weir as a sidecar, which it reaches
# at 127.0.0.1:6390. Needs Kubernetes 1.29 or later. To set it up:
#
#   kubectl create secret generic weir --from-literal=group-secret=$(openssl rand -hex 32) --from-literal=password=$(openssl rand -hex 32)
#   kubectl apply -f kubernetes.yaml
#
# Once the three voters are running, found the group. They are not ready until then.
#
#   kubectl exec weir-0 -- weir group init
#
# Keep that step out of whatever applies this file. After the loss of every
# volume it would found an empty group, which says "absent" for every item.

# The voters must find each other before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: weir-group
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: weir}
  ports:
    - {name: group, port: 6391}
---
# For clients without a sidecar, and for commands such as "weir rebuild". It needs the password.
apiVersion: v1
kind: Service
metadata:
  name: weir-voters
spec:
  selector: {app: weir}
  ports:
    - {name: redis, port: 6390}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: weir}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  serviceName: weir-group
  replicas: 3
  # No voter is ready without a majority, so none may wait for another. Updates still go one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: weir}
  template:
    metadata:
      labels: {app: weir}
    spec:
      terminationGracePeriodSeconds: 120
      # A Service named weir would otherwise set WEIR_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: weir}
      containers:
        - name: weir
          image: weir # built from the Dockerfile; name it as your cluster finds it
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --metrics-addr=:9390
            - --group-listen=:6391
            - --group-advertise=$(POD_NAME).weir-group:6391
            - --join=weir-0.weir-group:6391,weir-1.weir-group:6391,weir-2.weir-group:6391
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: WEIR_GROUP_SECRET
              valueFrom: {secretKeyRef: {name: weir, key: group-secret}}
            - name: WEIR_REQUIREPASS
              valueFrom: {secretKeyRef: {name: weir, key: password}}
            - name: WEIR_PASSWORD # for commands run with kubectl exec
              valueFrom: {secretKeyRef: {name: weir, key: password}}
          ports:
            - {name: redis, containerPort: 6390}
            - {name: group, containerPort: 6391}
            - {name: weir-metrics, containerPort: 9390}
          readinessProbe:
            httpGet: {path: /readyz, port: 9390}
            periodSeconds: 2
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
  volumeClaimTemplates:
    - metadata:
        name: weir-data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
      initContainers:
        # With restartPolicy, weir starts before the application and stops after it.
        - name: weir
          image: weir
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args:
            - serve
            - --sidecar
            - --bind=127.0.0.1
            - --metrics-addr=:9390
            - --group-listen=:6391
            - --group-advertise=$(POD_IP):6391 # with IPv6, "--group-advertise=[$(POD_IP)]:6391"
            - --join=weir-0.weir-group:6391,weir-1.weir-group:6391,weir-2.weir-group:6391
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: WEIR_GROUP_SECRET
              valueFrom: {secretKeyRef: {name: weir, key: group-secret}}
          ports:
            - {name: weir-group, containerPort: 6391}
            - {name: weir-metrics, containerPort: 9390}
          # The application waits for this, for up to 20 minutes of copying the filters. There is
          # no readiness probe, as a group without its majority would then make every pod unready.
          startupProbe:
            httpGet: {path: /readyz, port: 9390}
            periodSeconds: 2
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: 9390}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi} # no less than the voters'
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
      volumes:
        - name: weir-data
          emptyDir: {}
