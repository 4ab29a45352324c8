# Stands in for Kubeflow's definition of PodDefault, with only the fields that gpud uses.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: poddefaults.kubeflow.org
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: PodDefault, plural: poddefaults}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [selector]
              properties:
                desc: {type: string}
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                # The test has the server check these as parts of a pod.
                initContainers: &parts
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                env: *parts
                volumeMounts: *parts
                volumes: *parts
                tolerations: *parts
