// How much may be read, and where it may go afterwards.

@id("crm-page-size")
@reason("ask for at most 50 customers at a time")
forbid (principal, action == Action::"crm.query", resource)
unless { context.arguments has limit && context.arguments.limit <= 50 };

@id("no-external-after-pii")
@reason("this session has read personal data, so it cannot use external tools")
forbid (principal, action, resource)
when {
  resource.compliance_domain == "external" &&
  context.session_labels.containsAny(["pii", "hipaa_phi"])
};
