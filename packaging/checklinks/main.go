// Command checklinks reports the links in Markdown files that lead to no file or heading.
//
//	go run ./packaging/checklinks DIRECTORY...
//
// A link must stay within its directory. Links to other sites are not followed.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func main() {
	status := 0
	for _, dir := range os.Args[1:] {
		if err := check(os.DirFS(dir)); err != nil {
			fmt.Fprintf(os.Stderr, "In %s:\n%v\n", dir, err)
			status = 1
		}
	}
	os.Exit(status)
}

// page is what a Markdown file links to, and the anchors that its headings offer.
type page struct {
	name           string
	links, anchors []string
}

// check returns an error with a line for each dead link.
func check(tree fs.FS) error {
	pages, err := readPages(tree)
	if err != nil {
		return err
	}
	if len(pages) == 0 {
		return errors.New("there is no Markdown file")
	}
	var dead []error
	for _, p := range pages {
		for _, link := range p.links {
			if err := follow(tree, pages, p.name, link); err != nil {
				dead = append(dead, fmt.Errorf("%s: %s: %w", p.name, link, err))
			}
		}
	}
	return errors.Join(dead...)
}

func follow(tree fs.FS, pages []page, from, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	name := from
	if target.Path != "" {
		name = path.Join(path.Dir(from), target.Path)
	}
	if _, err := fs.Stat(tree, name); err != nil {
		return errors.New("no such file")
	}
	i := slices.IndexFunc(pages, func(p page) bool { return p.name == name })
	if i >= 0 && target.Fragment != "" && !slices.Contains(pages[i].anchors, target.Fragment) {
		return errors.New("no such heading")
	}
	return nil
}

func readPages(tree fs.FS) (pages []page, _ error) {
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "node_modules":
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		pages = append(pages, parse(name, source))
		return err
	})
	return pages, err
}

func parse(name string, source []byte) page {
	p := page{name: name}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	visit(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			p.addAnchor(plainText(node, source))
		}
	})
	return p
}

func visit(root ast.Node, f func(ast.Node)) {
	f(root)
	for child := root.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, f)
	}
}

func plainText(root ast.Node, source []byte) string {
	var words strings.Builder
	visit(root, func(node ast.Node) {
		if piece, ok := node.(*ast.Text); ok {
			words.Write(piece.Value(source))
		}
	})
	return words.String()
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// addAnchor names a heading as GitHub does, which numbers the repeats.
func (p *page) addAnchor(heading string) {
	base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := base
	for repeat := 1; slices.Contains(p.anchors, anchor); repeat++ {
		anchor = fmt.Sprintf("%s-%d", base, repeat)
	}
	p.anchors = append(p.anchors, anchor)
}
