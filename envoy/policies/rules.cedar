@id("catalogued-tools")
permit (principal, action, resource);

@id("nothing-out-after-pii")
@reason("This session has read personal data, so it cannot use external tools.")
forbid (principal, action, resource)
when { context.session_labels.contains("pii") && resource.compliance_domain == "external" };
