# Adds the gpud sidecar to pods labelled gpud-sidecar=true, in one Kubeflow profile's namespace.
apiVersion: kubeflow.org/v1alpha1
kind: PodDefault
metadata:
  name: gpud-sidecar
spec:
  desc: Add a gpud sidecar with one GPU
  selector:
    matchLabels: {gpud-sidecar: "true"}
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
  # These two reach the pod's own containers, and not the one above.
  env:
    - {name: GPUD_SOCKET, value: /run/gpud/gpud.sock}
  volumeMounts:
    - {name: gpud-socket, mountPath: /run/gpud}
  volumes:
    - {name: gpud-socket, emptyDir: {}}
    - {name: gpud-cache, emptyDir: {}}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
