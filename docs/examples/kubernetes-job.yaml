# Trains on two pods with two GPUs each. It needs Kubernetes 1.24 or later, and has not been applied to a cluster.
# Put your own image in place of `app`. The claim `seqyard` must be ReadWriteMany, and hold data/ptb.
apiVersion: v1
kind: Service
metadata:
  name: seqyard
spec:
  clusterIP: None # Headless, so each pod gets the DNS name JOB-INDEX.SERVICE.
  publishNotReadyAddresses: true # A pod keeps its name while its container restarts.
  selector: {job-name: seqyard-ptb}
  ports:
    - {name: tensorflow, port: 2222}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: seqyard-ptb
spec:
  completionMode: Indexed
  completions: 2 # For more pods, raise both numbers and list them in TF_CONFIG.
  parallelism: 2
  backoffLimit: 20
  template:
    spec:
      subdomain: seqyard
      restartPolicy: OnFailure # When one is lost the others exit too, and all resume together.
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: train
          image: app
          args: [train, --config, ptb-medium, --data, data/ptb, --run, runs/ptb, --resume, --require-gpu]
          env:
            - name: INDEX # $(INDEX) is only expanded in the variables that come after it.
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["seqyard-ptb-0.seqyard:2222", "seqyard-ptb-1.seqyard:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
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
