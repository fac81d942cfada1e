// Who may call what. A call that nothing permits is denied.

@id("catalog-tools")
permit (principal, action, resource)
unless { action == Action::"toolgate/exception" };

@id("break-glass")
permit (principal in Group::"on-call", action == Action::"toolgate/exception", resource);

@id("financial-needs-finance")
@reason("financial tools are for the finance group")
forbid (principal, action, resource)
when { resource.compliance_domain == "financial" }
unless { principal in Group::"finance" };

@id("baa-required")
@reason("this tool needs a business associate agreement")
forbid (principal, action, resource)
when { resource.requires_baa }
unless { principal in Group::"baa-covered" };
