from e2cam.llm.price import Price as Price
