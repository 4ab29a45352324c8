# One gpud on each GPU node, for all the pods that mount its socket's folder.
# Pod Security allows a hostPath only at the privileged level.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpud
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpud}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpud}
    spec:
      automountServiceAccountToken: false
      # runtimeClassName: nvidia  # Where NVIDIA's runtime is not the node's default.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:  # The label of NVIDIA's GPU Operator, or GKE's.
              - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
              - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
      containers:
        - name: gpud
          image: gpud:0.2.0
          env:
            - {name: GPUD_REQUIRE_GPU, value: "true"}
          resources:
            # GPUD_MAX_MEMORY follows a memory limit, if you add one, and else the node's memory.
            requests: {cpu: "1", memory: 1Gi}
            limits: {nvidia.com/gpu: 1}  # It uses as many as it is given.
          readinessProbe:
            exec: {command: [gpudctl, ping]}
            timeoutSeconds: 5
          # Only whether it answers: gpud retries a failed GPU without a restart.
          livenessProbe:
            exec: {command: [gpudctl, status]}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            runAsUser: 0  # The kubelet makes the folder, and lets only uid 0 write there.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: gpud-socket, mountPath: /run/gpud}
            - {name: gpud-cache, mountPath: /var/cache/gpud}
      volumes:
        - {name: gpud-socket, hostPath: {path: /run/gpud, type: DirectoryOrCreate}}
        - {name: gpud-cache, emptyDir: {}}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
