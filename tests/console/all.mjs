// In one process, so that all share one browser.

import "./approvals.mjs";
import "./changes.mjs";
import "./connection.mjs";
import "./jobs.mjs";
import "./looks.mjs";
import "./runs.mjs";
import "./sandbox.mjs";
import "./sessions.mjs";
