package bloom_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/weir/weir/bloom"
)

func Example() {
	birds, err := bloom.New(bloom.Config{Capacity: 1000, ErrorRate: 0.001, Expansion: 2})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := birds.Add([]byte("wren")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(birds.Contains([]byte("wren")), birds.Contains([]byte("kite")))
	// Output: true false
}

func ExampleFilter_AddAll() {
	fish, err := bloom.New(bloom.Config{Capacity: 2, ErrorRate: 0.001})
	if err != nil {
		log.Fatal(err)
	}
	items := bytes.Fields([]byte("pike carp pike eel"))
	answers := make([]bool, len(items))

	done, err := fish.AddAll(items, answers)
	fmt.Println(answers[:done], err)
	fish.ContainsAll(items, answers)
	fmt.Println(answers)
	// Output:
	// [true true false] non scaling filter is full
	// [true true true false]
}

// Any writer and reader will do, such as a file's.
func ExampleRead() {
	plants, err := bloom.New(bloom.Config{Capacity: 100, ErrorRate: 0.01})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := plants.Add([]byte("reed")); err != nil {
		log.Fatal(err)
	}

	var saved bytes.Buffer
	if _, err := plants.WriteTo(&saved); err != nil {
		log.Fatal(err)
	}
	loaded, err := bloom.Read(&saved)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Count(), loaded.Contains([]byte("reed")))
	// Output: 1 true
}

func ExampleConfig_Size() {
	fmt.Println(bloom.Config{Capacity: 100_000_000, ErrorRate: 0.01, Expansion: 2}.Size())
	// Output: 132800640 <nil>
}
