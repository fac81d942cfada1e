//! `toolgate approval`

use anyhow::Result;
use toolgate_admin::routes::{Approve, Deny, GetApproval, ListApprovals};
use toolgate_admin::{Approval, ApprovalQuery, ApprovalStatus, Need, Note, Nothing};
use toolgate_json::printable;

use super::Outcome;
use crate::files;
use crate::flags::AdminArgs;
use crate::json::Json;
use crate::table::{cell, list_cell, table};
use crate::text::escape_invisible;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the pending requests, newest first
    List {
        /// Also those of the last day that are decided or have expired
        #[arg(long)]
        all: bool,
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        limit: u16,
    },
    /// Print a request, with the whole call
    Show { id: String },
    /// Let the call run once
    Approve(Decision),
    /// Refuse the call
    Deny(Decision),
}

#[derive(clap::Args)]
struct Decision {
    id: String,
    /// For the audit chain. The caller is told the note of a denial
    #[arg(long)]
    note: Option<String>,
}

pub fn run(Args { command, admin }: Args) -> Result<Outcome> {
    let service = admin.connect()?;
    let answer = match command {
        Command::List { all, limit } => {
            let answer =
                service.ask(ListApprovals, &ApprovalQuery { all, limit: Some(limit.into()) })?;
            let approvals = &answer.typed.approvals;
            if approvals.len() == usize::from(limit) {
                files::report(&format!("Only the newest {limit} are shown; see --limit."));
            }
            admin.print(&answer.json, || approval_table(approvals))?;
            return Ok(Outcome::Fine);
        }
        Command::Show { id } => {
            let approval = service.ask_about(GetApproval, &id, &Nothing {})?.typed;
            // From the typed answer, in which each number is as the caller wrote it.
            let text = if admin.json {
                json(&serde_json::to_string(&approval)?)?
            } else {
                describe(&approval)?
            };
            files::print(&text)?;
            return Ok(Outcome::Fine);
        }
        Command::Approve(Decision { id, note }) => {
            service.ask_about(Approve, &id, &Note { note })?
        }
        Command::Deny(Decision { id, note }) => service.ask_about(Deny, &id, &Note { note })?,
    };
    admin.print(&answer.json, || describe_decision(&answer.typed))?;
    Ok(Outcome::Fine)
}

fn approval_table(approvals: &[Approval]) -> String {
    let row = |approval: &Approval| {
        [
            cell(&approval.id),
            cell(approval.status),
            cell(&approval.caller),
            cell(&approval.tool),
            list_cell(approval.needs.iter().map(|need| &need.group)),
            format!("{:.0}", approval.expires_at),
        ]
    };
    table(["ID", "STATUS", "CALLER", "TOOL", "GROUPS", "EXPIRES"], approvals.iter().map(row))
}

fn describe(approval: &Approval) -> Result<String> {
    let mut lines = vec![
        format!("Request:    {} ({})", cell(&approval.id), approval.status),
        format!("Caller:     {}", printable(&approval.caller, usize::MAX)),
        format!("Has read:   {}", list_cell(&approval.labels)),
        format!("Tool:       {} on {}", cell(&approval.tool), cell(&approval.server)),
        format!("Asked:      {:.0}", approval.requested_at),
        format!("Expires:    {:.0}", approval.expires_at),
        format!("Digest:     {}", cell(&approval.digest)),
    ];
    lines.extend(approval.needs.iter().map(|need| format!("Rule:       {}", describe_need(need))));
    lines.push(match &approval.arguments {
        Some(arguments) => format!("Arguments:\n{}", json(arguments.get())?),
        None if approval.status == ApprovalStatus::Pending => {
            "Arguments:  shown only to its approvers".into()
        }
        None => "Arguments:  erased".into(),
    });
    Ok(lines.join("\n"))
}

fn json(text: &str) -> Result<String> {
    Ok(escape_invisible(&Json::parse(text)?.pretty()?))
}

fn describe_need(Need { policy, group, reason, vote }: &Need) -> String {
    let reason = reason.as_ref().map(|reason| format!(" ({})", cell(reason))).unwrap_or_default();
    let state = match vote {
        None => format!("needs an approver in {}", cell(group)),
        Some(vote) => {
            let verb = if vote.approves { "approved" } else { "denied" };
            let note =
                vote.note.as_ref().map(|note| format!(": {}", cell(note))).unwrap_or_default();
            format!("{verb} by {} at {:.0}{note}", cell(&vote.by), vote.at)
        }
    };
    format!("{}{reason} {state}", cell(policy))
}

fn describe_decision(approval: &Approval) -> String {
    let open = approval.needs.iter().filter(|need| need.vote.is_none()).map(|need| &need.group);
    match approval.status {
        ApprovalStatus::Pending => {
            format!("Approved, and it still needs an approver in {}.", list_cell(open))
        }
        ApprovalStatus::Denied => "Denied.".into(),
        _ => format!(
            "Approved. The call runs once, if it is repeated before {:.0}.",
            approval.expires_at
        ),
    }
}
