# A training Job whose image knows nothing of trainbox. It meets the `restricted` Pod Security level.
# Replace the two images; docs/containers.md shows how to build the first.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # the time that the trainer has to save a checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: trainbox
          emptyDir: {}
      initContainers:
        - name: trainbox
          image: registry.example.com/trainbox:1
          command: [cp, /usr/local/bin/trainbox, /trainbox/]
          volumeMounts:
            - {name: trainbox, mountPath: /trainbox}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: train
          image: registry.example.com/my-training-image:1
          # At the container's own memory limit, Kubernetes may kill trainbox too, before it can say why.
          command: [/trainbox/trainbox, run, --shm, 15g, --memory, 90%, --]
          args: [python, train.py]
          resources:
            limits:
              memory: 32Gi # shared memory counts against this
          volumeMounts:
            - {name: trainbox, mountPath: /trainbox, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
