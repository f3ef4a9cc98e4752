# Its storage class must give file locks and hard links, and take no snapshots.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: keys
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
