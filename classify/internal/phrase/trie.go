package phrase

import (
	"cmp"
	"maps"
	"slices"
)

type nodeID int32

// root is no node's child, so it also means that there is no such child.
const root nodeID = 0

// trie holds phrases in flat tables, since a failure usually finds the cache cold.
type trie struct {
	starts []nodeID // the root's children, by word
	nodes  []node   // with one more at the end, to bound the last
	edges  []edge   // by parent, then by word
	sides  []side   // those that a phrase satisfies, by the node that it ends at
}

type node struct{ firstEdge, firstSide int32 }

type edge struct {
	word  wordID
	child nodeID
}

func (t *trie) child(parent nodeID, word wordID) nodeID {
	if parent == root {
		return t.starts[word]
	}
	for _, e := range t.edges[t.nodes[parent].firstEdge:t.nodes[parent+1].firstEdge] {
		if e.word == word {
			return e.child
		}
		if e.word > word {
			break
		}
	}
	return root
}

func (t *trie) sidesAt(n nodeID) []side {
	return t.sides[t.nodes[n].firstSide:t.nodes[n+1].firstSide]
}

// trieBuilder is a trie that can still grow.
type trieBuilder struct {
	children map[branch]nodeID
	endings  []ending
}

type branch struct {
	parent nodeID
	word   wordID
}

// ending says that the phrase which ends at a node satisfies a side.
type ending struct {
	node nodeID
	side side
}

func (b *trieBuilder) add(phrase []wordID, side side) {
	if b.children == nil {
		b.children = map[branch]nodeID{}
	}
	at := root
	for _, word := range phrase {
		next := branch{at, word}
		at = b.children[next]
		if at == root {
			at = nodeID(narrow(len(b.children) + 1))
			b.children[next] = at
		}
	}
	if len(b.endings) == cap(b.endings) {
		b.endings = slices.Grow(b.endings, len(b.endings)) // append's smaller steps would copy far more.
	}
	b.endings = append(b.endings, ending{at, side})
}

func (b *trieBuilder) build(words int) trie {
	branches := slices.AppendSeq(make([]branch, 0, len(b.children)), maps.Keys(b.children))
	slices.SortFunc(branches, func(a, b branch) int { return cmp.Or(int(a.parent-b.parent), int(a.word-b.word)) })
	slices.SortFunc(b.endings, func(a, b ending) int { return cmp.Or(int(a.node-b.node), int(a.side-b.side)) })
	endings := slices.Compact(b.endings)

	t := trie{
		starts: make([]nodeID, words), nodes: make([]node, len(branches)+2),
		edges: make([]edge, 0, len(branches)), sides: make([]side, 0, len(endings)),
	}
	for id := range t.nodes {
		t.nodes[id] = node{narrow(len(t.edges)), narrow(len(t.sides))}
		for ; len(branches) > 0 && int(branches[0].parent) == id; branches = branches[1:] {
			if from := branches[0]; from.parent == root {
				t.starts[from.word] = b.children[from]
			} else {
				t.edges = append(t.edges, edge{from.word, b.children[from]})
			}
		}
		for ; len(endings) > 0 && int(endings[0].node) == id; endings = endings[1:] {
			t.sides = append(t.sides, endings[0].side)
		}
	}
	return t
}

// narrow stores an index or an offset in half the space.
func narrow(n int) int32 {
	return int32(n) //nolint:gosec // The tables and the texts are far under 2 GiB.
}
