# A step without CUDA beside a gpud sidecar that holds the GPU. Needs Kubernetes 1.29.
apiVersion: v1
kind: Pod
metadata:
  name: gpud-example
spec:
  restartPolicy: Never
  # runtimeClassName: nvidia  # Where NVIDIA's runtime is not the node's default.
  initContainers:
    - name: gpud
      image: gpud:0.2.0
      restartPolicy: Always  # A native sidecar: it starts before the step and stops after it.
      resources:
        # GPUD_MAX_MEMORY follows a memory limit, if you add one, and else the node's memory.
        requests: {cpu: 500m, memory: 512Mi}
        limits: {nvidia.com/gpu: 1}
      # It does not ask for the GPU: without one the step should fail, not wait in Init for ever.
      startupProbe:
        exec: {command: [gpudctl, ping]}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 60
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: gpud-socket, mountPath: /run/gpud}
        - {name: gpud-cache, mountPath: /var/cache/gpud}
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
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: gpud-socket, mountPath: /run/gpud}
  volumes:
    - {name: gpud-socket, emptyDir: {}}
    - {name: gpud-cache, emptyDir: {}}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
