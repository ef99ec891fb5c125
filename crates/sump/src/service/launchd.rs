//! The text of a launchd agent.

use super::spec::{MARK, ServiceSpec};

pub const LABEL: &str = "local.sump";

pub fn plist(spec: &ServiceSpec) -> String {
    let argv: String = spec.argv.iter().map(|word| format!("    {}\n", string(word))).collect();
    let variable =
        |(name, value): &(_, String)| format!("    <key>{name}</key>{}\n", string(value));
    let env: String = spec.env.iter().map(variable).collect();
    let home = string(&spec.home);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array>
{argv}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{env}  </dict>
  <key>WorkingDirectory</key>{home}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>30</integer>
  <!-- Otherwise launchd throttles the daemon and its servers. -->
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    )
}

fn string(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<string>{escaped}</string>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_path_stays_text() {
        let argv = vec!["/a&b/<sump>".into(), "serve".into()];
        let text =
            plist(&ServiceSpec { argv, env: vec![("PATH", "/x&y".into())], home: "/".into() });
        assert!(
            text.contains("<string>/a&amp;b/&lt;sump&gt;</string>\n    <string>serve</string>")
        );
        assert!(text.contains("<key>PATH</key><string>/x&amp;y</string>"), "{text}");
    }
}
