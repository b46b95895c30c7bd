func.func @main(%x: tensor<64x512xf32>, %w: tensor<512x256xf32>) -> tensor<64x256xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x256xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x512xf32>, tensor<512x256xf32>) outs(%zero : tensor<64x256xf32>) -> tensor<64x256xf32>
  %out = tensor.empty() : tensor<64x256xf32>
  %p = linalg.softmax dimension(1) ins(%y : tensor<64x256xf32>) outs(%out : tensor<64x256xf32>) -> tensor<64x256xf32>
  return %p : tensor<64x256xf32>
}
