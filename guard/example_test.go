package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weir/weir/guard"
)

func Example() {
	products, err := guard.New(guard.Config{Weir: weir, Cache: cache, Filter: "products"}, loadProducts)
	if err != nil {
		log.Fatal(err)
	}
	defer products.Close()

	fmt.Println(products.Get(context.Background(), 1))
	// Output: {kettle 2500} <nil>
}

func ExampleGuard_Get() {
	products := newProducts()
	defer products.Close()

	switch product, err := products.Get(context.Background(), 404); {
	case errors.Is(err, guard.ErrNotFound):
		fmt.Println("404 Not Found")
	case err != nil:
		fmt.Println("503 Service Unavailable")
	default:
		fmt.Println(product.Name)
	}
	// Output: 404 Not Found
}

func ExampleGuard_GetMany() {
	products := newProducts()
	defer products.Close()

	fmt.Println(products.GetMany(context.Background(), []int64{1, 2, 404}))
	// Output: map[1:{kettle 2500} 2:{teapot 1800}] <nil>
}

func ExampleGuard_Create() {
	products, ctx := newProducts(), context.Background()
	defer products.Close()

	insert := func(context.Context) error {
		table[3] = Product{"cup", 400}
		return nil
	}
	fmt.Println(products.Create(ctx, insert, 3))
	fmt.Println(products.Get(ctx, 3))
	// Output:
	// <nil>
	// {cup 400} <nil>
}
