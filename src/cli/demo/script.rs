//! The demo's repository, and the scripts of its agents.

pub const FILES: &[(&str, &str)] = &[
    (".gitconfig", "[user]\nname = natamux demo\nemail = demo@example.com\n"),
    (
        ".config/natamux/config.toml",
        "agent = \"scripted\"\n\n[agents.scripted]\ncommand = \"natamux demo --play\"\nprompt = [\"{prompt}\"]\n",
    ),
    ("shop/.natamux/config.toml", "checks = [\"sh test.sh\"]\n"),
    ("shop/README.md", "# Shop\n\nA small shop, for the natamux demo.\n"),
    (
        "shop/src/cart.js",
        "export function total(lines) {\n  let cents = 0;\n  for (const line of lines) {\n    cents += line.price;\n  }\n  return cents;\n}\n",
    ),
    (
        "shop/test.sh",
        "echo 'Looking for unfinished work'\nsleep 1\nif grep -rn FIXME src; then exit 1; fi\necho 'None found'\n",
    ),
];

pub struct Task {
    pub title: &'static str,
    pub options: &'static [&'static str],
    /// One for each prompt, in order.
    pub turns: &'static [&'static [Step]],
}

pub enum Step {
    Print(&'static str),
    Read(&'static str),
    Write(&'static str, &'static str),
    /// A command that needs the user's permission. It is not executed.
    Run(&'static str),
    Ask(&'static str),
    /// Ends the turn, and resumes after this simulated background command.
    WaitFor(&'static str),
    Done(&'static str),
}

use Step::{Ask, Done, Print, Read, Run, WaitFor, Write};

pub const TASKS: &[Task] = &[
    Task {
        title: "Fix the cart total",
        options: &[],
        turns: &[&[
            Read("src/cart.js"),
            Print("The total adds each line's price once, whatever its quantity."),
            Write(
                "src/cart.js",
                "export function total(lines) {\n  let cents = 0;\n  for (const line of lines) {\n    cents += line.price * line.quantity;\n  }\n  return cents;\n}\n",
            ),
            Print(
                "I would like to run the tests.\nAnswer here, or from any pane with the keys on the bottom line.",
            ),
            Run("npm test"),
            Done("The total now counts quantities"),
        ]],
    },
    Task {
        title: "Add a rate limiter",
        options: &[],
        turns: &[
            &[
                Write(
                    "src/limit.js",
                    "export function allows(bucket) {\n  return true; // FIXME: count the tokens\n}\n",
                ),
                Print("I left a FIXME, so the checks will send this back to me."),
                Done("A first limiter"),
            ],
            &[
                Write(
                    "src/limit.js",
                    "export function allows(bucket) {\n  return bucket.tokens-- > 0;\n}\n",
                ),
                Print("The keys on the bottom line show my diff, and land it."),
                Done("Each client has a token bucket"),
            ],
        ],
    },
    Task {
        title: "Store the orders",
        options: &[],
        turns: &[
            &[Read("README.md"), Ask("Should orders go in SQLite or in Postgres?")],
            &[
                Write(
                    "src/orders.js",
                    "export const save = (db, order) => db.insert('orders', order);\n",
                ),
                Done("Orders are stored"),
            ],
        ],
    },
    Task {
        title: "Upgrade the packages",
        options: &[],
        turns: &[&[
            Write("package.json", "{ \"name\": \"shop\", \"type\": \"module\" }\n"),
            Print("The install runs in the background.\nWaiting for it is no reason to call you."),
            WaitFor("npm install"),
            Done("The packages are up to date"),
        ]],
    },
    Task { title: "Add coupons", options: &["--workflow", "standard"], turns: &[] },
    Task { title: "Describe the limits", options: &["--after", "2"], turns: &[] },
];

/// Pairs of a path substring and the content that an agent writes to a matching document.
pub const DOCUMENTS: &[(&str, &str)] = &[
    (
        "plan.yaml",
        "plan_overview: A scripted plan in two parts.\nneeds_design: false\ngroups:\n  - {group_id: both, mode: parallel, plans: [{index: 1}, {index: 2}]}\nsubplans:\n  - {index: 1, title: Server, owned_files: [notes/server]}\n  - {index: 2, title: Client, owned_files: [notes/client]}\n",
    ),
    (".yaml", "verdict: pass\nsummary: A scripted review, which finds nothing.\n"),
    (
        "",
        "# A scripted document\n\nA real agent would write its **plan** here, for you to read at the gate.\n\n1. Read `src/cart.js`\n2. Make the change\n3. Test it\n",
    ),
];
