job:
  runtimeRef: {name: tensorflow-parameter-server}
  runPolicy: {restart: {policy: Never, limit: 3}}
  roles:
  - {name: ps, restart: {policy: ExitCode, limit: 0}}
  - {name: worker, restart: {policy: Always, limit: 1, exitCodes: [3]}}
