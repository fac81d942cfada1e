# toolgate policy test catalog/policy-tests.yaml --catalog catalog/catalog.json --policies catalog/policies

- name: anybody may look up customers
  tool: crm.query
  arguments: {query: Ada}
  expect: allow

- name: but not in bulk
  tool: crm.query
  arguments: {query: a, limit: 51}
  expect: deny
  policy: crm-page-size

- name: finance may refund
  tool: payments.refund
  arguments: {payment_id: p1, amount: 19.99, currency: EUR}
  groups: [finance]
  expect: allow

- name: others may not
  tool: payments.refund
  arguments: {payment_id: p1, amount: 19.99, currency: EUR}
  expect: deny
  policy: financial-needs-finance

- name: charts need an agreement
  tool: ehr.read_chart
  arguments: {patient_id: p1}
  expect: deny
  policy: baa-required

- name: a fresh session may post
  tool: chat.post
  arguments: {channel: general, text: hello}
  expect: allow

- name: one that read personal data may not
  tool: chat.post
  arguments: {channel: general, text: hello}
  session_labels: [pii]
  expect: deny
  policy: no-external-after-pii

- name: on-call may use an excepted tool
  tool: crm.repair
  exception_on: Records
  groups: [on-call]
  expect: allow
  policy: break-glass

- name: nobody else may
  tool: crm.repair
  exception_on: Records
  expect: deny

- name: an exception takes no catalogued tool away
  tool: crm.query
  arguments: {query: Ada}
  exception_on: Records
  expect: allow
