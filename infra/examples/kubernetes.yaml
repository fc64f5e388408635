# `sexton run` on AKS, signed in by workload identity. Replace the words in capitals.
# docs/containers.md lists the steps.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sexton
  annotations:
    azure.workload.identity/client-id: CLIENT_ID
# Sexton never calls the Kubernetes API. Workload identity mounts a token of its own.
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sexton
data:
  DURABLE_TASK_SCHEDULER_CONNECTION_STRING: Endpoint=https://SCHEDULER.REGION.durabletask.io;Authentication=WorkloadIdentity
  TASKHUB_NAME: HUB
  PAYLOAD_STORAGE_ACCOUNT_URI: https://ACCOUNT.blob.core.windows.net
  # The account for Sexton's own status, leftovers and record of deletes. Without it, they
  # go to the container sexton of the payload account.
  AzureWebJobsStorage__blobServiceUri: https://STATE.blob.core.windows.net
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sexton
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sexton
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sexton
        azure.workload.identity/use: "true"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      serviceAccountName: sexton
      # Sexton needs up to 20 s to finish what is under way.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sexton
          image: REGISTRY/sexton:TAG
          args: [run, --listen, ":8080"]
          envFrom:
            - configMapRef:
                name: sexton
            # For secrets such as ERASE_DATABASE_URL and SEXTON_STATUS_KEY.
            - secretRef:
                name: sexton
                optional: true
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 128Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
