# One ping for each step up: every alert is a group of its own, sent at once and neither repeated nor resolved.
# Add your own receiver here (slack_configs, email_configs, ...), with send_resolved: false.
route:
  receiver: overthink
  group_by:
  - '...'
  group_wait: 0s
  group_interval: 10s
  repeat_interval: 4d
receivers:
- name: overthink
