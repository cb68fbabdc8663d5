//! Runs `y = a * x + y` on the first device: `cargo run --release -p quadrille-hostrt --example saxpy`.

use quadrille_hostrt::{Buffer, Context, Device, Geometry, Program, Queue, Result};

const SOURCE: &str = "
kernel void saxpy(global float* y, global const float* x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}";

fn main() -> Result<()> {
    let device = Device::first()?;
    let context = Context::new(&device)?;
    let kernel = Program::build(&context, SOURCE, "")?.kernel("saxpy")?;

    let x = Buffer::from_slice(&context, &[1.0f32, 2.0, 3.0, 4.0])?;
    let y = Buffer::from_slice(&context, &[10.0f32; 4])?;
    let launch = kernel.launch(&Geometry::new(&[4]), &[(&y).into(), (&x).into(), 0.5f32.into()])?;
    Queue::new(&context)?.run(launch, &[])?;

    assert_eq!(y.to_vec::<f32>()?, [10.5, 11.0, 11.5, 12.0]);
    println!("{}: {:?}", device.info().name, y.to_vec::<f32>()?);
    Ok(())
}
