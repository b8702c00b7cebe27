package cuckoo_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"

	"github.com/weir/weir/cuckoo"
)

func Example() {
	trees, err := cuckoo.New(cuckoo.Config{Capacity: 1000, Expansion: cuckoo.DefaultExpansion})
	if err != nil {
		log.Fatal(err)
	}
	for _, tree := range []string{"oak", "ash", "oak"} {
		if err := trees.Add([]byte(tree)); err != nil {
			log.Fatal(err)
		}
	}
	trees.Delete([]byte("ash"))
	fmt.Println(trees.Copies([]byte("oak")), trees.Contains([]byte("ash")))
	// Output: 2 false
}

func ExampleFilter_ContainsAll() {
	herbs, err := cuckoo.New(cuckoo.Config{Capacity: 1000, ErrorRate: 1e-6})
	if err != nil {
		log.Fatal(err)
	}
	stock := [][]byte{[]byte("mint"), []byte("sage")}
	hashes := make([]cuckoo.Hash, len(stock))
	herbs.HashAll(hashes, stock)
	if _, err := herbs.AddHashes(hashes, make([]bool, len(stock))); err != nil {
		log.Fatal(err)
	}

	wanted := [][]byte{[]byte("sage"), []byte("dill"), []byte("mint")}
	found := make([]bool, len(wanted))
	herbs.ContainsAll(wanted, found)
	fmt.Println(found)
	// Output: [true false true]
}

// A filter without an Expansion refuses new items once it is full.
func ExampleFilter_Add_full() {
	fixed, err := cuckoo.New(cuckoo.Config{Capacity: 100})
	for i := 0; err == nil; i++ {
		err = fixed.Add(fmt.Append(nil, i))
	}
	fmt.Println(errors.Is(err, cuckoo.ErrFull), fixed.Count() >= 100)
	// Output: true true
}

// Any writer and reader will do, such as a file's.
func ExampleRead() {
	trees, err := cuckoo.New(cuckoo.Config{Capacity: 100})
	if err != nil {
		log.Fatal(err)
	}
	if err := trees.Add([]byte("oak")); err != nil {
		log.Fatal(err)
	}

	var saved bytes.Buffer
	if _, err := trees.WriteTo(&saved); err != nil {
		log.Fatal(err)
	}
	loaded, err := cuckoo.Read(&saved)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Delete([]byte("oak")), loaded.Count())
	// Output: true 0
}

// An error rate trades safety from stray deletes for memory.
func ExampleConfig_Size() {
	for _, rate := range []float64{0, 0.0002} {
		size, err := cuckoo.Config{Capacity: 1_000_000, ErrorRate: rate}.Size()
		fmt.Printf("%.1f bits an item, %v\n", float64(size)*8/1e6, err)
	}
	// Output:
	// 33.8 bits an item, <nil>
	// 16.9 bits an item, <nil>
}
