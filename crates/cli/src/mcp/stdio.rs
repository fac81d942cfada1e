//! The stdio transport.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::MAX_BYTES;
use super::transport::Channel;

/// How long a server may take to exit once its input has closed.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub fn spawn(command: &[String]) -> Result<Channel> {
    let (program, arguments) = command.split_first().context("the command is empty")?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start `{program}`"))?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (mut stdin, stdout) = pipes.context("the server has no pipes")?;
    let mut lines = BufReader::new(stdout.take(MAX_BYTES as u64 + 1)).lines();
    Ok(Channel::served_by(|mut outbox, inbox| async move {
        loop {
            tokio::select! {
                message = outbox.recv() => match message {
                    // If the server has gone, the end of its output says so.
                    Some(message) => drop(stdin.write_all(format!("{message}\n").as_bytes()).await),
                    None => break,
                },
                line = lines.next_line() => match line? {
                    Some(line) if line.trim_start().starts_with('{') => inbox.send(Ok(line)).await?,
                    // Clients pass over a server's banner and log lines too.
                    Some(_) => {}
                    None => bail!("the server ended before it listed its tools"),
                },
            }
        }
        drop(stdin);
        let _ = tokio::time::timeout(EXIT_GRACE, child.wait()).await;
        Ok(())
    }))
}
