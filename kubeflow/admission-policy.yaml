# Adds the gpud sidecar to pods in any namespace, with no webhook to run.
# Kubernetes 1.34 and 1.35 need the MutatingAdmissionPolicy feature gate and this beta API turned
# on. From 1.36, write v1 for v1beta1.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: gpud-sidecar
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-no-gpud-yet
      expression: >-
        !object.spec.?initContainers.orValue([]).exists(c, c.name == "gpud") &&
        !object.spec.containers.exists(c, c.name == "gpud")
    - name: is-labelled-or-has-a-listed-image
      expression: >-
        params == null ||
        params.?data.?images.orValue("").findAll("[^\\s,]+").exists(
          image, object.spec.containers.exists(c, c.image == image))
  mutations:
    # A probe's command and the tolerations are atomic lists, which ApplyConfiguration refuses.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.initContainers) ? [] :
            [JSONPatch{op: "add", path: "/spec/initContainers", value: []}]) +
          (has(object.spec.tolerations) ? [] :
            [JSONPatch{op: "add", path: "/spec/tolerations", value: []}]) +
          [
            JSONPatch{op: "add", path: "/spec/initContainers/-", value: Object.spec.initContainers{
              name: "gpud",
              image: "gpud:0.2.0",
              restartPolicy: "Always",
              resources: Object.spec.initContainers.resources{
                requests: {"cpu": "500m", "memory": "512Mi"},
                limits: {"nvidia.com/gpu": "1"}
              },
              startupProbe: Object.spec.initContainers.startupProbe{
                exec: Object.spec.initContainers.startupProbe.exec{command: ["gpudctl", "ping"]},
                periodSeconds: 1,
                timeoutSeconds: 5,
                failureThreshold: 60
              },
              securityContext: Object.spec.initContainers.securityContext{
                runAsNonRoot: true,
                allowPrivilegeEscalation: false,
                readOnlyRootFilesystem: true,
                capabilities: Object.spec.initContainers.securityContext.capabilities{
                  drop: ["ALL"]
                },
                seccompProfile: {"type": "RuntimeDefault"}
              },
              volumeMounts: [
                Object.spec.initContainers.volumeMounts{
                  name: "gpud-socket", mountPath: "/run/gpud"
                },
                Object.spec.initContainers.volumeMounts{
                  name: "gpud-cache", mountPath: "/var/cache/gpud"
                }
              ]
            }},
            JSONPatch{op: "add", path: "/spec/tolerations/-", value:
              {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}}
          ]
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{
            volumes: [
              Object.spec.volumes{name: "gpud-socket", emptyDir: Object.spec.volumes.emptyDir{}},
              Object.spec.volumes{name: "gpud-cache", emptyDir: Object.spec.volumes.emptyDir{}}
            ],
            containers: object.spec.containers.map(c, Object.spec.containers{
              name: c.name,
              env: [Object.spec.containers.env{name: "GPUD_SOCKET", value: "/run/gpud/gpud.sock"}],
              volumeMounts: [
                Object.spec.containers.volumeMounts{name: "gpud-socket", mountPath: "/run/gpud"}
              ]
            })
          }}
---
# Pods labelled gpud-sidecar=true.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: gpud-sidecar-by-label
spec:
  policyName: gpud-sidecar
  matchResources:
    objectSelector:
      matchLabels: {gpud-sidecar: "true"}
---
# Pipeline pods that cannot be labelled, as TFX's: those with an image that the ConfigMap
# gpud-steps of their namespace lists under "images". KFP's own driver pods carry this label too.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: gpud-sidecar-by-image
spec:
  policyName: gpud-sidecar
  paramRef: {name: gpud-steps, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: pipelines.kubeflow.org/v2_component, operator: Exists}
