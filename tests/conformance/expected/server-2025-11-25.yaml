server:
  # It offers tools alone.
  - completion-complete
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  # It sends nothing before the result.
  - logging-set-level
  - tools-call-with-logging
  - tools-call-with-progress
  # It asks nothing of its client.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # It keeps no session.
  - server-sse-multiple-streams
