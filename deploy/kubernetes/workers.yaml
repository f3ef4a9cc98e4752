apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  selector:
    matchLabels: {app: scheduler}
  template:
    metadata:
      labels: {app: scheduler}
    spec:
      containers:
        - name: vestige
          image: vestige-web
          args: [scheduler]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: cpu-worker}
  template:
    metadata:
      labels: {app: cpu-worker}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: vestige
          image: vestige-cpu
          args: [worker, --queue, cpu]
          resources:
            requests: {cpu: "1", memory: 4Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec:
  # A new pod could not get the card that the old one holds.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: gpu-worker}
  template:
    metadata:
      labels: {app: gpu-worker}
    spec:
      terminationGracePeriodSeconds: 120
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: vestige
          image: vestige-cuda
          args: [worker, --queue, gpu]
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
