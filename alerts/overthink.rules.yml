# Written by otel-overthink for the thresholds in force. Each threshold stands once, in the first rules below:
# edit it there, reload Prometheus, and it takes effect.
groups:
- name: overthink-sessions
  rules:
  - record: overthink:session_figure:reached
    expr: overthink_session_max_block_chars > 5000
    labels:
      rule: block_chars
      level: warn
      unit: chars in one block
  - record: overthink:session_figure:reached
    expr: overthink_session_max_block_chars > 8000
    labels:
      rule: block_chars
      level: alert
      unit: chars in one block
  - record: overthink:session_figure:reached
    expr: overthink_session_max_block_chars > 12000
    labels:
      rule: block_chars
      level: critical
      unit: chars in one block
  - record: overthink:session_figure:reached
    expr: overthink_session_blocks >= 50
    labels:
      rule: session_blocks
      level: warn
      unit: blocks in the session
  - record: overthink:session_figure:reached
    expr: overthink_session_blocks >= 80
    labels:
      rule: session_blocks
      level: alert
      unit: blocks in the session
  - record: overthink:session_figure:reached
    expr: overthink_session_chars >= 50000
    labels:
      rule: session_chars
      level: warn
      unit: chars in the session
  - record: overthink:session_figure:reached
    expr: overthink_session_chars >= 100000
    labels:
      rule: session_chars
      level: alert
      unit: chars in the session
  - record: overthink:session_figure:reached
    expr: overthink_session_max_reply_tokens >= 4000
    labels:
      rule: reply_tokens
      level: warn
      unit: tokens in one reply
  - record: overthink:session_figure:reached
    expr: overthink_session_max_reply_tokens >= 8000
    labels:
      rule: reply_tokens
      level: alert
      unit: tokens in one reply
  - record: overthink:session_figure:reached
    expr: overthink_session_max_reply_tokens >= 12000
    labels:
      rule: reply_tokens
      level: critical
      unit: tokens in one reply
  - record: overthink:session_figure:reached
    expr: overthink_session_max_window_tokens >= 20000
    labels:
      rule: window_tokens
      level: warn
      unit: tokens in 20 replies
  - record: overthink:session_figure:reached
    expr: overthink_session_max_window_tokens >= 30000
    labels:
      rule: window_tokens
      level: alert
      unit: tokens in 20 replies
  - record: overthink:session_level:now
    expr: |
      max by (job, instance, agent, session, model) (
        overthink:session_figure:reached{level="warn"} * 0 + 1
        or overthink:session_figure:reached{level="alert"} * 0 + 2
        or overthink:session_figure:reached{level="critical"} * 0 + 3
      )
  - record: overthink:session_level:held
    expr: max_over_time(overthink:session_level:now[10m])
  - record: overthink:session_level:old_news
    expr: |
      max by (job, instance, agent, session, model) (
        max_over_time(overthink:session_level:now[6h] offset 3m)
        or label_replace(last_over_time(overthink_session_silenced_level[10m]) + 0, "by", "collector", "", "")
      )
  - record: overthink:session_urgency:now
    expr: |
      max by (job, instance, agent, session, model) (overthink_session_urgency > 0) and overthink:session_level:now
      or overthink:session_level:now * 0 + 2
  - record: overthink:session_urgency:held
    expr: max_over_time(overthink:session_urgency:now[10m])
  - record: overthink:session_urgency:old_news
    expr: |
      max by (job, instance, agent, session, model) (
        max_over_time(overthink:session_urgency:now[6h] offset 3m)
        or label_replace(last_over_time(overthink_session_silenced_urgency[10m]) + 0, "by", "collector", "", "")
      )
  - alert: OverthinkWarn
    expr: |
      overthink:session_level:held == 1 and overthink:session_urgency:held == 1
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 1 unless overthink:session_urgency:old_news < 1
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkWarn",urgency="low"}[3m])
      )
    labels:
      level: warn
      severity: warning
      urgency: low
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Long session (warn): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''warn'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: This is no sign of overthinking, so there is nothing to do.
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkWarn
    expr: |
      overthink:session_level:held == 1 and overthink:session_urgency:held == 2
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 1 unless overthink:session_urgency:old_news < 2
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkWarn",urgency="normal"}[3m])
      )
    labels:
      level: warn
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Overthinking (warn): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''warn'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: '{{ if eq $labels.agent "pi" }}Switch model: /model. Lower effort: Shift+Tab.{{ else if eq $labels.agent "claude-code" }}Switch model: /model. Lower effort: /effort low.{{ else if eq $labels.agent "codex" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "opencode" }}Switch model: /models. Lower effort: /variants.{{ else if eq $labels.agent "copilot" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "gemini-cli" }}Switch model: /model.{{ else if eq $labels.agent "qwen-code" }}Switch model. Lower effort: /effort low.{{ else if eq $labels.agent "kimi" }}Switch model: /model.{{ else }}Switch model; failing that, lower the effort if it can be lowered.{{ end }}'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkWarn
    expr: |
      overthink:session_level:held == 1 and overthink:session_urgency:held == 3
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 1 unless overthink:session_urgency:old_news < 3
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkWarn",urgency="high"}[3m])
      )
    labels:
      level: warn
      severity: warning
      urgency: high
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Overthinking (warn): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''warn'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: '{{ if eq $labels.agent "pi" }}Switch model: /model. Lower effort: Shift+Tab.{{ else if eq $labels.agent "claude-code" }}Switch model: /model. Lower effort: /effort low.{{ else if eq $labels.agent "codex" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "opencode" }}Switch model: /models. Lower effort: /variants.{{ else if eq $labels.agent "copilot" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "gemini-cli" }}Switch model: /model.{{ else if eq $labels.agent "qwen-code" }}Switch model. Lower effort: /effort low.{{ else if eq $labels.agent "kimi" }}Switch model: /model.{{ else }}Switch model; failing that, lower the effort if it can be lowered.{{ end }}'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkAlert
    expr: |
      overthink:session_level:held == 2 and overthink:session_urgency:held == 1
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 2 unless overthink:session_urgency:old_news < 1
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkAlert",urgency="low"}[3m])
      )
    labels:
      level: alert
      severity: warning
      urgency: low
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Long session (alert): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''alert'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: This is no sign of overthinking, so there is nothing to do.
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkAlert
    expr: |
      overthink:session_level:held == 2 and overthink:session_urgency:held == 2
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 2 unless overthink:session_urgency:old_news < 2
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkAlert",urgency="normal"}[3m])
      )
    labels:
      level: alert
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Overthinking (alert): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''alert'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: '{{ if eq $labels.agent "pi" }}Switch model: /model. Lower effort: Shift+Tab.{{ else if eq $labels.agent "claude-code" }}Switch model: /model. Lower effort: /effort low.{{ else if eq $labels.agent "codex" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "opencode" }}Switch model: /models. Lower effort: /variants.{{ else if eq $labels.agent "copilot" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "gemini-cli" }}Switch model: /model.{{ else if eq $labels.agent "qwen-code" }}Switch model. Lower effort: /effort low.{{ else if eq $labels.agent "kimi" }}Switch model: /model.{{ else }}Switch model; failing that, lower the effort if it can be lowered.{{ end }}'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkAlert
    expr: |
      overthink:session_level:held == 2 and overthink:session_urgency:held == 3
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 2 unless overthink:session_urgency:old_news < 3
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkAlert",urgency="high"}[3m])
      )
    labels:
      level: alert
      severity: warning
      urgency: high
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Overthinking (alert): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''alert'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: '{{ if eq $labels.agent "pi" }}Switch model: /model. Lower effort: Shift+Tab.{{ else if eq $labels.agent "claude-code" }}Switch model: /model. Lower effort: /effort low.{{ else if eq $labels.agent "codex" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "opencode" }}Switch model: /models. Lower effort: /variants.{{ else if eq $labels.agent "copilot" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "gemini-cli" }}Switch model: /model.{{ else if eq $labels.agent "qwen-code" }}Switch model. Lower effort: /effort low.{{ else if eq $labels.agent "kimi" }}Switch model: /model.{{ else }}Switch model; failing that, lower the effort if it can be lowered.{{ end }}'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkCritical
    expr: |
      overthink:session_level:held == 3
      unless on (job, instance, agent, session, model) (
        overthink:session_level:old_news >= 3
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkCritical",urgency="high"}[3m])
      )
    labels:
      level: critical
      severity: critical
      urgency: high
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Overthinking (critical): {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: '{{ $reached := printf "overthink:session_figure:reached{level=''critical'',job=%q,instance=%q,agent=%q,session=%q,model=%q}" $labels.job $labels.instance $labels.agent $labels.session $labels.model | query }}{{ range $i, $r := sortByLabel "rule" $reached }}{{ if $i }}; {{ end }}{{ printf "%.0f" $r.Value }} {{ $r.Labels.unit }}{{ end }}'
      advice: '{{ if eq $labels.agent "pi" }}Switch model: /model. Lower effort: Shift+Tab.{{ else if eq $labels.agent "claude-code" }}Switch model: /model. Lower effort: /effort low.{{ else if eq $labels.agent "codex" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "opencode" }}Switch model: /models. Lower effort: /variants.{{ else if eq $labels.agent "copilot" }}Switch model: /model. Lower effort: /model.{{ else if eq $labels.agent "gemini-cli" }}Switch model: /model.{{ else if eq $labels.agent "qwen-code" }}Switch model. Lower effort: /effort low.{{ else if eq $labels.agent "kimi" }}Switch model: /model.{{ else }}Switch model; failing that, lower the effort if it can be lowered.{{ end }}'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkCutOff
    expr: |
      max_over_time(overthink_session_trouble{kind="cut_off"}[10m]) == 1
      unless on (job, instance, agent, session, model) (
        max_over_time(overthink_session_trouble{kind="cut_off"}[6h] offset 3m)
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkCutOff",urgency="normal"}[3m])
      )
    labels:
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Cut off: {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: a reply hit the output limit while thinking ({{ $labels.cause }})
      advice: Switch model, or lower the effort.
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkStuck
    expr: |
      max_over_time(overthink_session_trouble{kind="stuck"}[10m]) == 1
      unless on (job, instance, agent, session, model) (
        max_over_time(overthink_session_trouble{kind="stuck"}[6h] offset 3m)
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkStuck",urgency="normal"}[3m])
      )
    labels:
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Stuck: {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: 3 replies in a row failed at the provider ({{ $labels.cause }})
      advice: 'Retrying sends the same history: mend the cause, compact the session or switch model.'
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkLongWait
    expr: |
      max_over_time(overthink_session_trouble{kind="long_wait"}[10m]) == 1
      unless on (job, instance, agent, session, model) (
        max_over_time(overthink_session_trouble{kind="long_wait"}[6h] offset 3m)
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkLongWait",urgency="normal"}[3m])
      )
    labels:
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Long wait: {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: a long wait for the model ({{ $labels.cause }})
      advice: The provider may be the cause; if it is not, the model is overthinking.
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
  - alert: OverthinkLooping
    expr: |
      max_over_time(overthink_session_trouble{kind="looping"}[10m]) == 1
      unless on (job, instance, agent, session, model) (
        max_over_time(overthink_session_trouble{kind="looping"}[6h] offset 3m)
        unless on (job, instance, agent, session, model) max_over_time(ALERTS{alertname="OverthinkLooping",urgency="normal"}[3m])
      )
    labels:
      severity: warning
      urgency: normal
    annotations:
      summary: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}Looping: {{ $labels.model }} in {{ $labels.agent }}, project {{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      model: '{{ $labels.model }}'
      project: '{{ $info := printf "overthink_session_info{job=%q,instance=%q,agent=%q,session=%q}" $labels.job $labels.instance $labels.agent $labels.session | query }}{{ with $info }}{{ (first .).Labels.project }}{{ end }}'
      figure: the thinking repeats itself ({{ $labels.cause }})
      advice: Stop the reply, then rephrase the request or switch model.
      dashboard: http://localhost:3000/d/overthink-now?var-agent={{ urlquery $labels.agent }}&var-model={{ urlquery $labels.model }}
- name: overthink-policy
  rules:
  - alert: OverthinkThoughtWhenOff
    expr: time() - max_over_time(overthink_policy_last_breach_timestamp_seconds{kind="thought_when_off"}[10m]) < 1800
    labels:
      severity: warning
    annotations:
      summary: Role {{ $labels.role }} thought although its thinking is off
      advice: Check the thinking options in this role's requests, or change its policy.
      dashboard: http://localhost:3000/d/overthink-policy?var-role={{ urlquery $labels.role }}
  - alert: OverthinkOverBudget
    expr: time() - max_over_time(overthink_policy_last_breach_timestamp_seconds{kind="over_budget"}[10m]) < 1800
    labels:
      severity: warning
    annotations:
      summary: Role {{ $labels.role }} thought past its token budget
      advice: Check the thinking options in this role's requests, or change its policy.
      dashboard: http://localhost:3000/d/overthink-policy?var-role={{ urlquery $labels.role }}
  - alert: OverthinkWrongPhase
    expr: time() - max_over_time(overthink_policy_last_breach_timestamp_seconds{kind="wrong_phase"}[10m]) < 1800
    labels:
      severity: warning
    annotations:
      summary: Role {{ $labels.role }} thought in a phase that may not think
      advice: Check the thinking options in this role's requests, or change its policy.
      dashboard: http://localhost:3000/d/overthink-policy?var-role={{ urlquery $labels.role }}
- name: overthink-health
  interval: 30s
  rules:
  - alert: OverthinkSourceUnreadable
    expr: overthink_source_up == 0 and max_over_time(overthink_source_up[6h]) == 1
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The logs of {{ $labels.agent }} on {{ $labels.instance }} can no longer be read
      advice: Run `otel-overthink sources` there; it names the files and the cause.
      dashboard: http://localhost:3000/d/overthink-health
  - alert: OverthinkStoreFailing
    expr: overthink_store_up == 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The collector on {{ $labels.instance }} cannot write its store
      advice: Free some disk space there. Counting resumes by itself.
      dashboard: http://localhost:3000/d/overthink-health
