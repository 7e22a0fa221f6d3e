ray: never
