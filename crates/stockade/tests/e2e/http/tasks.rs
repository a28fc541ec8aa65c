//! The tasks extension.

use super::*;

impl Served {
    fn with_tasks(&self, headers: &[&str], method: &str, mut params: Value) -> Value {
        params["_meta"] = modern_meta(json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
        let mut message = self.request(headers, method, params).json();
        message.get_mut("result").map(Value::take).unwrap_or(message)
    }

    fn exec_with_tasks(&self, arguments: Value) -> Value {
        self.with_tasks(&[], "tools/call", json!({"name": "exec_command", "arguments": arguments}))
    }

    fn task(&self, method: &str, task: &Value) -> Value {
        self.with_tasks(&[], method, json!({"taskId": task["taskId"]}))
    }

    fn ended(&self, task: &Value) -> Value {
        std::iter::repeat_with(|| self.task("tasks/get", task))
            .find(|state| state["status"] != "working")
            .unwrap()
    }
}

#[test]
fn a_long_job_is_a_task_whose_result_names_all_its_changes() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let server = Served::start(&scratch, &[]);
    let task = server
        .exec_with_tasks(json!({"cmd": "touch early; echo one; read <gate; touch late; echo two; exit 3"}));
    assert_fields(&task, json!({"resultType": "task", "status": "working"}));
    assert_fields(&server.task("tasks/get", &task), json!({"status": "working"}));
    scratch.open_gate("gate");
    let ended = server.ended(&task);
    let result = &ended["result"]["structuredContent"];
    assert_fields(result, json!({"exit_code": 3, "stdout": "one\ntwo\n"}));
    assert_eq!(result["changes"]["added"], json!(["early", "late"]));
    assert_eq!(server.task("tasks/get", &task), ended);
}

#[test]
fn a_task_survives_the_servers_death() {
    let scratch = Scratch::new();
    scratch.gate("gate");
    let arguments = json!({"cmd": "read <gate; seq 100000", "yield_time_ms": 1, "max_output_tokens": 100});
    let task = Served::start(&scratch, &[]).exec_with_tasks(arguments);
    let server = Served::start(&scratch, &[]);
    assert_fields(&server.task("tasks/get", &task), json!({"status": "working"}));
    scratch.open_gate("gate");
    let stdout = (&server.ended(&task)["result"]["structuredContent"]["stdout"]).text();
    assert!(stdout.ends_with("\n100000\n") && stdout.len() < 1000, "{stdout}");
}

#[test]
fn cancelling_a_task_stops_its_job_but_not_from_another_session() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &[]);
    let task = server.exec_with_tasks(json!({"cmd": format!("{HOLD} sleep 600"), "yield_time_ms": 1}));
    server.call_with(&["Stockade-Session: other"], "exec_command", json!({"cmd": "true"}));
    let foreign =
        server.with_tasks(&["Stockade-Session: other"], "tasks/cancel", json!({"taskId": task["taskId"]}));
    assert_eq!(foreign["error"]["code"], -32602, "{foreign}");
    assert_eq!(server.task("tasks/get", &json!({"taskId": "default:1:0:8192"}))["error"]["code"], -32602);
    let long = server.task("tasks/get", &json!({"taskId": "x".repeat(1000)}));
    assert_contains(&long["error"]["message"], &format!("no task \"{} in", "x".repeat(119)));
    assert_fields(&server.task("tasks/get", &task), json!({"status": "working"}));

    server.task("tasks/cancel", &task);
    assert!(!scratch.is_held());
    assert_fields(&server.task("tasks/get", &task), json!({"status": "cancelled"}));
}

#[test]
fn other_calls_get_an_ordinary_result() {
    let scratch = Scratch::new();
    let server = Served::start(&scratch, &[]);
    for (arguments, status) in [
        (json!({"cmd": "true", "yield_time_ms": 60_000}), "completed"),
        (json!({"cmd": "sleep 600", "background": true, "yield_time_ms": 1}), "running"),
        (json!({"cmd": "cat", "tty": true}), "running"),
        (json!({"cmd": "echo up; sleep 600", "wait_for": "up"}), "running"),
    ] {
        assert_fields(&server.exec_with_tasks(arguments)["structuredContent"], json!({"status": status}));
    }
    let undeclared = json!({"name": "exec_command", "arguments": {"cmd": "sleep 600", "yield_time_ms": 1}, "_meta": modern_meta(json!({}))});
    assert_fields(&server.request(&[], "tools/call", undeclared).result(), json!({"status": "running"}));
}
