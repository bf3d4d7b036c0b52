package a2afailure_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
)

// The registry reads the source and does not run it, so it skips a module whose ID is computed.
func TestCaddysModuleRegistryCanFindEachModule(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	var literalIDs []string
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if id, isID := literalID(node); isID {
				literalIDs = append(literalIDs, id)
			}
		}
	}
	slices.Sort(literalIDs)

	registered := slices.DeleteFunc(caddy.Modules(), func(id string) bool { return !strings.Contains(id, "a2a") })
	if len(registered) == 0 || !slices.Equal(literalIDs, registered) {
		t.Errorf("the source spells out %q, and Caddy has %q", literalIDs, registered)
	}
}

// literalID returns the text of a field such as `ID: "text"`.
func literalID(node ast.Node) (id string, isID bool) {
	field, isField := node.(*ast.KeyValueExpr)
	if !isField {
		return "", false
	}
	key, isName := field.Key.(*ast.Ident)
	value, isLiteral := field.Value.(*ast.BasicLit)
	if !isName || !isLiteral || key.Name != "ID" {
		return "", false
	}
	return strings.Trim(value.Value, `"`), true
}
