# Makes an overlay's `images` reach the variable INITIALIZER_IMAGE too.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
