//! nginx with the config from examples/.

use std::net::TcpListener;

use super::{Running, Sandbox, repository, wait_until};

/// Starts nginx with the example's config in front of two daemons, and gives its address.
/// `listen` goes on from that address in the config.
pub fn nginx(sandbox: &Sandbox, daemons: [&str; 2], listen: &str) -> (Running, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let example = std::fs::read_to_string(repository("examples/nginx.conf")).unwrap();
    let example =
        example.replace("127.0.0.1:7867", daemons[0]).replace("127.0.0.1:7868", daemons[1]);
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {} {} }}",
        folders.concat(),
        example.replace("127.0.0.1:8080", &format!("{address}{listen}"))
    );
    let mut command = sandbox.command("/usr/sbin/nginx");
    command
        .args(["-e", "errors", "-p"])
        .arg(sandbox.path(""))
        .arg("-c")
        .arg(sandbox.write("nginx.conf", config));
    let nginx = Running::start(&mut command);
    // It writes this once it has the port.
    wait_until("nginx listens", || sandbox.path("pid").exists().then_some(()));
    (nginx, address)
}
