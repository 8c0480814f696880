# The nodes must still wait for the download that etcd would have waited for.
job:
  runtimeRef: {name: paddle-elastic}
  initializer: {dataset: {storageUri: "s3://data/clicks"}}
