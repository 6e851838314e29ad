//! `natamux mcp`: the workflow's tools, as an MCP server on the standard input and output.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::calls::{CallTarget, send_call};
use crate::error::{Context, Result};
use crate::protocol::AgentCall;
use crate::workflow::{TOOLS, ToolCall};

struct Server;

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("natamux", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools =
            TOOLS.iter().map(|tool| Tool::new(tool.name, tool.description, tool.build_schema()));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// An error is returned as the tool's result, so that the model reads it and can correct its
    /// call.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let parsed = ToolCall::parse(&request.name, request.arguments.unwrap_or_default().into());
        let reply = tokio::task::spawn_blocking(|| {
            send_call(AgentCall::Call(parsed?), CallTarget::default())
        })
        .await;
        Ok(match reply.context("make the call").flatten() {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(reply)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
        .into())
    }
}

pub fn run_server() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("start the runtime")?;
    runtime.block_on(async {
        let service =
            Server.serve(rmcp::transport::stdio()).await.context("initialize the MCP session")?;
        service.waiting().await.context("serve MCP").map(drop)
    })
}
