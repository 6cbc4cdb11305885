# Four GPUs on two hosts, under the Kubeflow Training Operator, which sets TF_CONFIG in each pod.
# Put your own image in place of `app`. The claim `seqyard` must be ReadWriteMany, and hold data/ptb.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: seqyard-ptb
spec:
  runPolicy:
    backoffLimit: 20
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure # When one is lost the others exit too, and all resume together.
      template:
        spec:
          terminationGracePeriodSeconds: 120
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: tensorflow # The operator looks for this name.
              image: app
              args: [train, --config, ptb-medium, --data, data/ptb, --run, runs/ptb, --resume, --require-gpu]
              resources:
                limits: {nvidia.com/gpu: 2}
              volumeMounts:
                - {name: workspace, mountPath: /workspace}
                - {name: shared-memory, mountPath: /dev/shm} # NCCL needs more than the default 64 MB.
          volumes:
            - name: workspace
              persistentVolumeClaim: {claimName: seqyard}
            - name: shared-memory
              emptyDir: {medium: Memory}
