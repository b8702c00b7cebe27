//go:build !linux

package slab

func adviseHugePages([]byte) {}

func collapse([]byte) bool { return false }

func populate([]byte) {}
