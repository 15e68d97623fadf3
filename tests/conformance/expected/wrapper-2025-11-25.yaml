server:
  # These judge the bridge, since the wrapper speaks no HTTP.
  - dns-rebinding-protection
