package script

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/yuin/gopher-lua/ast"
)

// A rewriter turns each operation whose cost or result gopher-lua does not keep in
// bounds into a call of a function in operators.go. Their names cannot be written in Lua:
//
//	t[k] = a .. b    becomes    (set)(t, k, (concat)(a, b))
//
// It also avoids some forms that gopher-lua compiles wrongly, and notes the commands
// that the script calls. It panics with a syntax error.
type rewriter struct {
	program  *Program
	depth    int
	closures int // so far
}

func operatorName(name string) string { return "(" + name + ")" }

// at gives a new node the lines of the one that it stands for.
func at[T ast.PositionHolder](old ast.PositionHolder, node T) T {
	node.SetLine(old.Line())
	node.SetLastLine(old.LastLine())
	return node
}

// operate returns a call that has exactly one result.
func operate(old ast.PositionHolder, name string, operands ...ast.Expr) *ast.FuncCallExpr {
	function := at(old, &ast.IdentExpr{Value: operatorName(name)})
	return at(old, &ast.FuncCallExpr{Func: function, Args: operands, AdjustRet: true})
}

// single keeps an expression to one value at the end of a list.
func single(e ast.Expr) ast.Expr {
	if call, ok := e.(*ast.FuncCallExpr); ok {
		call.AdjustRet = true
	}
	return e
}

func (r *rewriter) descend(node ast.PositionHolder) (ascend func()) {
	r.depth++
	if r.depth > maxSyntaxDepth {
		panic(fmt.Sprintf("%d: chunk has too many syntax levels", node.Line()))
	}
	return func() { r.depth-- }
}

func (r *rewriter) block(statements []ast.Stmt) (rewritten []ast.Stmt) {
	for _, s := range statements {
		// gopher-lua lets a local function see its own name only if it is assigned as it stands.
		if local, ok := s.(*ast.LocalAssignStmt); ok && len(local.Names) == 1 && len(local.Exprs) == 1 {
			if _, isFunction := local.Exprs[0].(*ast.FunctionExpr); isFunction {
				rewritten = append(rewritten, at(s, &ast.LocalAssignStmt{Names: local.Names}))
				s = at(s, &ast.AssignStmt{Lhs: []ast.Expr{at(s, &ast.IdentExpr{Value: local.Names[0]})}, Rhs: local.Exprs})
			}
		}
		rewritten = append(rewritten, r.statement(s))
	}
	return rewritten
}

func (r *rewriter) statement(statement ast.Stmt) ast.Stmt {
	defer r.descend(statement)()
	switch s := statement.(type) {
	case *ast.AssignStmt:
		return r.assignment(s)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: at(s, &ast.StringExpr{Value: s.Name.Method})})
			s.Func.ParList.Names = slices.Insert(s.Func.ParList.Names, 0, "self")
		}
		return r.assignment(at(s, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{s.Func}}))
	case *ast.LocalAssignStmt:
		r.list(s.Exprs)
	case *ast.FuncCallStmt:
		s.Expr = r.expression(s.Expr)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.WhileStmt: // The call is there for the first reason that loopBody gives.
		s.Condition, s.Stmts = operate(s, "same", r.expression(s.Condition)), r.loopBody(s, s.Stmts)
	case *ast.RepeatStmt:
		s.Condition, s.Stmts = r.expression(s.Condition), r.loopBody(s, s.Stmts)
	case *ast.IfStmt:
		s.Condition, s.Then, s.Else = r.expression(s.Condition), r.block(s.Then), r.block(s.Else)
	case *ast.NumberForStmt:
		for _, bound := range []*ast.Expr{&s.Init, &s.Limit, &s.Step} {
			if *bound != nil {
				*bound = operate(s, "bound", r.expression(*bound))
			}
		}
		s.Stmts = r.loopBody(s, s.Stmts)
	case *ast.GenericForStmt:
		// gopher-lua would leave stale values where the list has fewer than three.
		evaluate := at(s, &ast.LocalAssignStmt{Exprs: r.list(s.Exprs)})
		s.Exprs, s.Stmts = []ast.Expr{declare(evaluate), declare(evaluate), declare(evaluate)}, r.loopBody(s, s.Stmts)
		return at(s, &ast.DoBlockStmt{Stmts: []ast.Stmt{evaluate, s}})
	case *ast.ReturnStmt:
		r.list(s.Exprs)
	case *ast.BreakStmt:
	default:
		panic(fmt.Sprintf("%d: Lua 5.1 has no goto", s.Line()))
	}
	return statement
}

// loopBody starts with a variable of its own, to avoid two of gopher-lua's faults. A jump back to
// another jump goes astray. And break frees captured variables only if one is in the body's outermost block.
func (r *rewriter) loopBody(loop ast.Stmt, body []ast.Stmt) []ast.Stmt {
	earlier, first := r.closures, at(loop, &ast.LocalAssignStmt{})
	variable, body := declare(first), r.block(body)
	if r.closures > earlier {
		use := at(loop, &ast.ReturnStmt{Exprs: []ast.Expr{variable}})
		closure := at(loop, &ast.FunctionExpr{ParList: new(ast.ParList), Stmts: []ast.Stmt{use}})
		capture := at(loop, &ast.LocalAssignStmt{Names: []string{operatorName("capture")}, Exprs: []ast.Expr{closure}})
		body = slices.Insert(body, 0, ast.Stmt(capture))
	}
	return slices.Insert(body, 0, ast.Stmt(first))
}

// declare adds a variable that the script cannot name, and returns it.
func declare(s *ast.LocalAssignStmt) ast.Expr {
	name := operatorName(strconv.Itoa(len(s.Names)))
	s.Names = append(s.Names, name)
	return at(s, &ast.IdentExpr{Value: name})
}

// assignment evaluates everything into new variables, and then assigns one by one.
// gopher-lua would overwrite a variable while it still needs the old value.
func (r *rewriter) assignment(s *ast.AssignStmt) ast.Stmt {
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			field.Object, field.Key = r.expression(field.Object), r.expression(field.Key)
		}
	}
	r.list(s.Rhs)
	if _, isField := s.Lhs[0].(*ast.AttrGetExpr); isField && len(s.Lhs) == 1 {
		return assign(s, s.Lhs[0], s.Rhs...)
	}
	evaluate := at(s, &ast.LocalAssignStmt{})
	for _, target := range s.Lhs {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			evaluate.Exprs = append(evaluate.Exprs, field.Object, field.Key)
			field.Object, field.Key = declare(evaluate), declare(evaluate)
		}
	}
	evaluate.Exprs = append(evaluate.Exprs, s.Rhs...)
	statements := []ast.Stmt{evaluate}
	for _, target := range s.Lhs {
		statements = append(statements, assign(s, target, declare(evaluate)))
	}
	slices.Reverse(statements[1:]) // as Lua does
	return at(s, &ast.DoBlockStmt{Stmts: statements})
}

func assign(old ast.Stmt, target ast.Expr, values ...ast.Expr) ast.Stmt {
	if field, ok := target.(*ast.AttrGetExpr); ok {
		return at(old, &ast.FuncCallStmt{Expr: operate(old, "set", append([]ast.Expr{field.Object, field.Key}, values...)...)})
	}
	return at(old, &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: values})
}

func (r *rewriter) list(expressions []ast.Expr) []ast.Expr {
	for i, e := range expressions {
		expressions[i] = r.expression(e)
	}
	return expressions
}

func (r *rewriter) expression(expression ast.Expr) ast.Expr {
	defer r.descend(expression)()
	switch e := expression.(type) {
	case *ast.NumberExpr: // gopher-lua would read 010 as octal
		number, ok := parseNumber(e.Value)
		if !ok {
			panic(fmt.Sprintf("%d: malformed number near '%.128s'", e.Line(), e.Value))
		}
		e.Value = strconv.FormatFloat(number, 'e', -1, 64)
	case *ast.IdentExpr:
		r.program.CallsOthers = r.program.CallsOthers || e.Value == "redis" || e.Value == "_G"
	case *ast.Comma3Expr:
		spread := operate(e, "spread", at(e, &ast.Comma3Expr{}))
		spread.AdjustRet = e.AdjustRet
		return spread
	case *ast.AttrGetExpr:
		if name := redisField(e); name != "" && !callsCommand(name) {
			return operate(e, "get", e.Object, e.Key)
		}
		return operate(e, "get", r.expression(e.Object), r.expression(e.Key))
	case *ast.TableExpr:
		return r.constructor(e)
	case *ast.FuncCallExpr:
		r.call(e)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expression(e.Lhs), r.expression(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expression(e.Lhs), r.expression(e.Rhs)
		if !isShort(e.Lhs) && !isShort(e.Rhs) {
			e.Lhs = operate(e, "compared", e.Lhs)
		}
	case *ast.StringConcatOpExpr:
		return r.concatenation(e)
	case *ast.ArithmeticOpExpr:
		return operate(e, e.Operator, r.expression(e.Lhs), r.expression(e.Rhs))
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expression(e.Expr)
		if _, isLiteral := e.Expr.(*ast.NumberExpr); !isLiteral {
			return operate(e, "negate", e.Expr)
		}
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expression(e.Expr)
	case *ast.UnaryLenOpExpr:
		return operate(e, "length", r.expression(e.Expr))
	case *ast.FunctionExpr:
		e.Stmts = r.block(e.Stmts)
		r.closures++
		return operate(e, "closure", e)
	}
	return expression
}

// isShort reports whether a comparison with e takes no time to speak of.
func isShort(e ast.Expr) bool {
	if text, ok := e.(*ast.StringExpr); ok {
		return len(text.Value) < bytesPerStep
	}
	_, isConstant := e.(ast.ConstExpr)
	return isConstant
}

// redisField returns x if e is redis.x.
func redisField(e ast.Expr) string {
	if field, ok := e.(*ast.AttrGetExpr); ok {
		object, isName := field.Object.(*ast.IdentExpr)
		key, isLiteral := field.Key.(*ast.StringExpr)
		if isName && isLiteral && object.Value == "redis" {
			return key.Value
		}
	}
	return ""
}

func callsCommand(field string) bool { return field == "call" || field == "pcall" }

func (r *rewriter) call(e *ast.FuncCallExpr) {
	r.list(e.Args)
	if e.Func == nil {
		e.Func = operate(e, "method", r.expression(e.Receiver), at(e, &ast.StringExpr{Value: e.Method}))
		e.Args = slices.Insert(e.Args, 0, ast.Expr(operate(e, "receiver")))
		e.Receiver, e.Method = nil, ""
		return
	}
	if len(e.Args) > 0 && callsCommand(redisField(e.Func)) {
		if name, isLiteral := e.Args[0].(*ast.StringExpr); isLiteral {
			field := e.Func.(*ast.AttrGetExpr)
			e.Func = operate(field, "get", field.Object, field.Key)
			r.program.Commands = append(r.program.Commands, name.Value)
			return
		}
	}
	e.Func = r.expression(e.Func)
}

// concatenation joins a whole chain at once, so that it makes no strings on the way.
func (r *rewriter) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	var operands []ast.Expr
	var last ast.Expr
	for link := e; link != nil; link, _ = last.(*ast.StringConcatOpExpr) {
		operands, last = append(operands, r.expression(link.Lhs)), link.Rhs
	}
	return operate(e, "concat", append(operands, single(r.expression(last)))...)
}

// constructor passes the fields in two lists with their lengths, as a call could not take
// so many arguments. A last item follows them, because it may stand for any number of values:
//
//	{a, [k] = v, b, f()}    becomes    (table)({a, b}, 2, {k, v}, 2, f())
func (r *rewriter) constructor(e *ast.TableExpr) ast.Expr {
	var items, keyed, last []ast.Expr
	for i, field := range e.Fields {
		switch {
		case field.Key != nil:
			keyed = append(keyed, r.expression(field.Key), single(r.expression(field.Value)))
		case i < len(e.Fields)-1:
			items = append(items, single(r.expression(field.Value)))
		default:
			last = append(last, r.expression(field.Value))
		}
	}
	return operate(e, "table", slices.Concat(listAndLength(e, items), listAndLength(e, keyed), last)...)
}

func listAndLength(old ast.Expr, values []ast.Expr) []ast.Expr {
	const mostThatCompile = 25000
	if len(values) > mostThatCompile {
		panic(fmt.Sprintf("%d: constructor has too many items", old.Line()))
	}
	length := at(old, &ast.NumberExpr{Value: strconv.Itoa(len(values))})
	if values == nil {
		return []ast.Expr{at(old, &ast.NilExpr{}), length}
	}
	list := at(old, &ast.TableExpr{})
	for _, value := range values {
		list.Fields = append(list.Fields, &ast.Field{Value: value})
	}
	return []ast.Expr{list, length}
}
