# A client of daemonset.yaml, in the same namespace. It asks Kubernetes for no GPU.
apiVersion: v1
kind: Pod
metadata:
  name: gpud-client
spec:
  restartPolicy: Never
  affinity:
    podAffinity:  # Only on a node that has the daemon.
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: gpud}
  containers:
    - name: step
      image: gpud-step:0.2.0
      command:
        - python3
        - -c
        - |
          import gpud
          print(gpud.gelu([-1.0, 0.0, 1.0]), "on", gpud.last_call().device_name)
      env:
        - {name: GPUD_SOCKET, value: /run/gpud/gpud.sock}
        - {name: GPUD_ON, value: gpu}  # Fail rather than fall back to the CPU.
        - {name: GPUD_WAIT, value: "120"}  # Seconds, for a daemon that is being replaced.
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        # The folder, never the socket itself, which is a new file after each restart.
        - {name: gpud-socket, mountPath: /run/gpud, readOnly: true}
  volumes:
    - {name: gpud-socket, hostPath: {path: /run/gpud, type: Directory}}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
