-- Edits the example's revenue job through Neovim's own client. An error ends Neovim with exit code 1.

local function wait_for(what, condition)
  assert(vim.wait(60000, condition, 20), what .. " never came: " .. vim.inspect(vim.diagnostic.get()))
end

local function finding(code)
  return vim.iter(vim.diagnostic.get(0)):find(function(found)
    return found.code == code
  end)
end

-- Puts the cursor on the first character of `text`.
local function go_to(text)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. text) > 0, text .. " is not there")
end

local function replace(from, to)
  go_to(from)
  local line, column = unpack(vim.api.nvim_win_get_cursor(0))
  vim.api.nvim_buf_set_text(0, line - 1, column, line - 1, column + #from, { to })
end

local function ask(method)
  local client = vim.lsp.get_clients({ bufnr = 0 })[1]
  local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
  return assert(client:request_sync("textDocument/" .. method, params, 60000, 0)).result
end

vim.cmd("filetype on")
vim.cmd.edit("apps/merchant_revenue/job.sql")
assert(vim.bo.fileformat == "dos", "the file has no CRLF")
wait_for("the server", function()
  return #vim.lsp.get_clients({ bufnr = 0, name = "flinkform" }) == 1
end)

replace("SUM(amount)", "/* é😀 */ SUM(amuont)")
wait_for("the finding", function()
  return finding("unknown-column")
end)
local typo = finding("unknown-column")
local marked = vim.api.nvim_buf_get_text(0, typo.lnum, typo.col, typo.end_lnum, typo.end_col, {})[1]
assert(marked == "amuont", marked)

go_to("amuont")
vim.lsp.buf.code_action({
  apply = true,
  filter = function(action)
    return action.isPreferred
  end,
})
wait_for("the fix", function()
  return #vim.diagnostic.get(0) == 0
end)
assert(vim.api.nvim_get_current_line():find("/* é😀 */ SUM(amount)", 1, true))

replace("window_end;", "window_end, order_id;")
wait_for("the verdict", function()
  return finding("resume")
end)
local verdict = finding("resume")
assert(verdict.lnum == vim.fn.line(".") - 1 and verdict.message:find("^incompatible"), vim.inspect(verdict))

go_to("paid_at")
assert(ask("hover").contents.value:find("event time"))
assert(vim.iter(ask("completion")):any(function(item)
  return item.label == "merchant_id"
end))

vim.lsp.buf.definition()
wait_for("the jump", function()
  return vim.fn.expand("%:t") == "paid_orders.sql" and vim.fn.expand("<cword>") == "paid_at"
end)
print("Neovim got all of it")
